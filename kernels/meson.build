# The kernels of job.h: each has cpu/NAME.c and cuda/NAME.cu.
launches = ['pass', 'scan', 'repair', 'each', 'group', 'beam', 'field', 'row_quantile', 'blur', 'pyramid', 'spectral']

kernel_sources = files('codec/serial.c', 'cpu/dispatch.c')
subdir('chain')
subdir('compiler')
subdir('calibration')
subdir('stages')

# Jobs carry their args as untyped words, which hooks and kernels view as their own structs.
kernel_args = ['-fno-strict-aliasing']

# The CPU's loops are compiled once for each instruction set; cpu/dispatch.c picks at start.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2'],
    'avx512': ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'],
  }
endif
cpu_sources = ['cpu/rows.c']
foreach name : launches
  cpu_sources += 'cpu' / name + '.c'
endforeach
cpu_libraries = []
foreach name, flags : instruction_sets
  cpu_libraries += static_library('cpu_' + name, cpu_sources, stage_headers,
    c_args: ['-DFL_ISA=' + name, '-fno-math-errno', '-fno-trapping-math', flags],
    override_options: ['optimization=3'],
    dependencies: base)
endforeach

# nvcc runs from custom targets, because Meson's own CUDA support does not rebuild a kernel when a
# header changes, which would silently part the GPU from the CPU.
nvcc = find_program('/usr/local/cuda/bin/nvcc', required: false)
nvcc_on_path = find_program('nvcc', required: get_option('cuda').enabled() and not nvcc.found())
if nvcc_on_path.found()
  nvcc = nvcc_on_path
endif
have_cuda = nvcc.found() and not get_option('cuda').disabled()

cudart = []
if have_cuda
  toolkit = fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
  if not fs.is_dir(toolkit / 'include') or not fs.exists(toolkit / 'include/cuda_runtime_api.h')
    toolkit = '/usr/local/cuda'
  endif
  cudart = declare_dependency(
    compile_args: ['-DFL_HAVE_CUDA', '-isystem', toolkit / 'include'],
    dependencies: [cc.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib']),
                   threads, dependency('dl'), cc.find_library('rt')])

  known_archs = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  gencode = []
  foreach arch : get_option('gpu_archs')
    if 'sm_' + arch not in known_archs
      warning('this nvcc cannot build for compute capability ' + arch)
      continue
    elif gencode.length() == 0
      gencode += '-gencode=arch=compute_@0@,code=compute_@0@'.format(arch)
    endif
    gencode += '-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)
  endforeach

  # For the compiler at run time.
  kernel_sources += files('cuda/module.c')
  kernel_sources += custom_target('cuda_sources', output: 'cuda_sources.c', depfile: 'cuda_sources.d',
    depends: stage_headers,
    command: [find_program('python3'), files('../tools/embed_sources.py'), '@OUTPUT@', '@DEPFILE@',
              'kernels/cuda/specialized.cu', 'kernels/cuda/libc.cuh',
              meson.project_source_root(), meson.project_build_root()])

  foreach name : launches + ['wide', 'codec']
    kernel_sources += custom_target(name + '.cu.o',
      input: 'cuda' / name + '.cu', output: name + '.cu.o', depfile: name + '.cu.d',
      depends: stage_headers,
      command: [nvcc, '-c', '@INPUT@', '-o', '@OUTPUT@', '-MD', '-MF', '@DEPFILE@', '-std=c++17',
                '-O2', '--fmad=false', '--threads=0', gencode,
                '-I', meson.project_source_root(), '-I', meson.project_build_root(),
                '-Xptxas=--warn-on-spills,--warn-on-local-memory-usage',
                get_option('werror') ? ['-Werror=all-warnings', '-Xptxas=--warning-as-error'] : [],
                # Without these two, a launch needs the C++ runtime.
                '-Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics'])
  endforeach
endif

# Enough to compile a chain. Running it takes the loops, which are slow to build.
chain_compiler = declare_dependency(
  sources: stage_headers,
  dependencies: [base, cudart],
  link_with: static_library('kernels', kernel_sources, stage_headers, c_args: kernel_args,
    dependencies: [base, cudart]))
kernels = declare_dependency(dependencies: chain_compiler, link_with: cpu_libraries)
