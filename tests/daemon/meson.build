foreach name : ['bottleneck', 'matcher', 'owner', 'trace', 'tracker']
  test(name, executable('test-' + name, 'test_' + name + '.c',
    c_args: '-Wno-unused-parameter', dependencies: [daemon_parts, rig, cmocka]),
    suite: ['daemon'] + (name == 'tracker' ? ['one-thread'] : []))
endforeach

test('heartbeats', executable('test-heartbeats', 'test_heartbeats.c',
  c_args: '-Wno-unused-parameter',
  dependencies: [daemon_parts, libfluorod_dep, dependency('dl'), cmocka]), suite: 'daemon')

wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'aligned_alloc', 'posix_memalign', 'strdup', 'strndup',
                'memfd_create', 'mmap64', 'pthread_create', 'zmq_msg_init_size', 'zmq_msg_init_data',
                'clock_gettime', 'pthread_cond_timedwait', 'fl_ledger_init', 'fl_device_open_cuda',
                'fl_plan_create', 'fl_store_read']
  wrapped += '-Wl,--wrap=' + name
endforeach
# Link-time optimisation resolves the calls before they can be wrapped.
if not get_option('b_lto')
  executable('fluorod-faulty', 'faulty.c', objects: fluorod.extract_all_objects(recursive: false),
    link_args: wrapped, dependencies: [daemon_parts, rig])
endif
