daemon_sources += files(
  'audience.c',
  'holders.c',
  'outputs.c',
  'port.c',
  'regulation.c',
  'viewers.c',
)
