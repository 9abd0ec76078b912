base = declare_dependency(
  include_directories: root,
  dependencies: [libm, threads],
  link_with: static_library('base', 'thread_pool.c', 'dtype.c', 'error.c', 'flags.c',
    'arrivals.c', 'text.c',
    'thread.c', include_directories: root, gnu_symbol_visibility: 'hidden'))
