"""The engines that Pestle is timed beside."""
