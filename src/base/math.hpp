// Elementary functions in plain IEEE arithmetic. Unlike libm's, their bits are the same on every processor.
#pragma once

namespace pestle::math {

double exp(double x);
double log(double x);
/// `base` must be positive.
double pow(double base, double exponent);
double erf(double x);
/// Accurate for |x| up to 2^31, which covers any position times a frequency.
double sin(double x);
double cos(double x);

}  // namespace pestle::math
