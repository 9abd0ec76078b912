base = declare_dependency(
  include_directories: root,
  dependencies: [libm, threads, dependency('dl')],
  link_with: static_library('base', 'arrivals.c', 'driver.c', 'dtype.c', 'error.c', 'flags.c',
    'text.c', 'thread.c', 'thread_pool.c',
    include_directories: root, gnu_symbol_visibility: 'hidden'))
