# Compiles the GPU kernels with plain clang, which needs no vendor's toolkit. Whatever cannot be built is left out,
# and is then compiled by NVRTC or hipRTC when it is first needed.
if(PESTLE_SANITIZE)
  set(default_targets "")
else()
  set(default_targets sm_80 sm_90 gfx90a gfx942 gfx1100)
endif()
set(PESTLE_GPU_TARGETS "${default_targets}" CACHE STRING "The GPUs whose code is embedded")
find_program(PESTLE_GPU_CLANG NAMES clang++-19 clang++-20 clang++-21 clang++-22 DOC "clang 19 or later")
find_program(PESTLE_GPU_LINKER NAMES ld.lld-19 ld.lld-20 ld.lld-21 ld.lld-22 ld.lld DOC "For AMD's code objects")
find_program(PESTLE_PTXAS ptxas HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin
  DOC "Without it, NVIDIA's driver compiles the PTX on first use")

# pestle_gpu_code(RESULT FOLDER SOURCE DEPENDENCY...): sets RESULT to the files that it makes in FOLDER.
function(pestle_gpu_code result folder source)
  set(compile ${PESTLE_GPU_CLANG} -std=c++17 -O3 -ffp-contract=off -fno-strict-aliasing -Wall -Wextra
    --cuda-device-only -nogpuinc -nogpulib -I${PROJECT_SOURCE_DIR}/src)
  if(PESTLE_WERROR)
    list(APPEND compile -Werror)
  endif()
  # A report is what the compiler says of each kernel's registers and memory.
  set(into_report sh -c [["$@" 2>"$0" || ! cat "$0"]])
  set(files "")
  foreach(target IN LISTS PESTLE_GPU_TARGETS)
    set(stem ${folder}/${target})
    if(PESTLE_GPU_CLANG AND target MATCHES "^sm_")
      # PTX 7.8 is the oldest that has sm_90, and drivers from CUDA 11.8 on read it. No toolkit is looked for.
      add_custom_command(OUTPUT ${stem}.ptx DEPENDS ${ARGN} VERBATIM COMMENT "Compiling kernels for ${target}"
        COMMAND ${compile} -x cuda --cuda-gpu-arch=${target} --cuda-path=${folder} --cuda-feature=+ptx78
                -Wno-unknown-cuda-version -S ${source} -o ${stem}.ptx)
      list(APPEND files ${stem}.ptx)
      if(PESTLE_PTXAS)
        add_custom_command(OUTPUT ${stem}.code ${stem}.report DEPENDS ${stem}.ptx VERBATIM
          COMMAND ${into_report} ${stem}.report ${PESTLE_PTXAS} -v --fmad false -arch ${target} ${stem}.ptx -o ${stem}.code)
        list(APPEND files ${stem}.code ${stem}.report)
      endif()
    elseif(PESTLE_GPU_CLANG AND PESTLE_GPU_LINKER AND target MATCHES "^gfx")
      # Every ROCm from 4.1 on loads version 4.
      add_custom_command(OUTPUT ${stem}.code ${stem}.report DEPENDS ${ARGN} VERBATIM COMMENT "Compiling kernels for ${target}"
        COMMAND ${into_report} ${stem}.report ${compile} -x hip --offload-arch=${target} -mcode-object-version=4
                --no-gpu-bundle-output -Rpass-analysis=kernel-resource-usage -fno-caret-diagnostics
                -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -S ${source} -o ${stem}.s
        COMMAND sed -i "s/^.*remark: *\\(.*\\) \\[-Rpass.*$/ \\1 /" ${stem}.report
        COMMAND ${PESTLE_GPU_CLANG} --target=amdgcn-amd-amdhsa -mcpu=${target} -mcode-object-version=4 -c ${stem}.s -o ${stem}.o
        COMMAND ${PESTLE_GPU_LINKER} -shared --no-undefined ${stem}.o -o ${stem}.code)
      list(APPEND files ${stem}.code ${stem}.report)
    elseif(target MATCHES "^(sm_|gfx)")
      message(STATUS "No kernels are embedded for ${target}: that takes clang 19 and lld")
    else()
      message(FATAL_ERROR "PESTLE_GPU_TARGETS takes names such as sm_90 and gfx942, not ${target}")
    endif()
  endforeach()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# pestle_embed(TARGET FILE...): defines gpu::embedded_files().
function(pestle_embed target)
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    string(MAKE_C_IDENTIFIER pestle_${name} symbol)
    string(APPEND definitions "PESTLE_EMBED(${symbol}, R\"(${file})\")\n")
    string(APPEND entries "      {\"${name}\", ${symbol}, ${symbol}_end},\n")
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded_files.cpp.in embedded_files.cpp @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp PROPERTIES OBJECT_DEPENDS "${ARGN}")
endfunction()
