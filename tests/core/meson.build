rig = declare_dependency(
  dependencies: streams,
  link_with: static_library('rig', 'rig.c', 'samples.c', 'sim_device.c', dependencies: streams))

# ThreadSanitizer takes ten seconds a round.
test('stages', executable('fluorod-check-stages', 'check_stages.c', dependencies: rig),
  args: get_option('b_sanitize') == 'thread' ? ['--rounds', '5'] : [],
  suite: 'core', timeout: 240)
test('scheduler', executable('test-scheduler', 'test_scheduler.c',
  c_args: '-Wno-unused-parameter', dependencies: [rig, cmocka]), suite: ['core', 'one-thread'],
  timeout: 120)
test('counters', executable('test-counters', 'test_counters.c',
  c_args: ['-Wno-unused-parameter', kernel_args], dependencies: [rig, cmocka]), suite: 'core')
test('specializer', executable('test-specializer', 'test_specializer.c',
  c_args: ['-Wno-unused-parameter', kernel_args], dependencies: [rig, cmocka]), suite: 'core',
  timeout: 120)
test('uptime', executable('test-uptime', 'test_uptime.c',
  c_args: '-Wno-unused-parameter', dependencies: [rig, cmocka]), suite: 'core', timeout: 120)

coded_samples = declare_dependency(dependencies: [rig, dialects],
  sources: files('coded_samples.c', '../../daemon/input/device_decoder.c'))
test('codec-kernels', executable('fluorod-check-codec', 'check_codec.c',
  dependencies: coded_samples), suite: ['core', 'one-thread'], timeout: 120)
test('tensor cores', executable('test-tensor-cores', 'test_tensor_cores.c',
  c_args: '-Wno-unused-parameter', dependencies: [base, cmocka]), suite: 'core')
