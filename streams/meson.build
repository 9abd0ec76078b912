streams = declare_dependency(
  dependencies: kernels,
  link_with: static_library('streams',
    'accumulator.c', 'buffer.c', 'device_cpu.c', 'device_cuda.c', 'level_meter.c', 'nvtx.c',
    'memory.c',
    'pipeline.c', 'plan.c', 'pool.c', 'preview.c', 'shares.c', 'slot.c', 'stopwatch.c',
    'timeline.c', 'trace.c', 'warm_up.c', 'workers.c',
    'jit/cubin.c', 'jit/nvrtc.c', 'jit/specializer.c',
    dependencies: kernels))
