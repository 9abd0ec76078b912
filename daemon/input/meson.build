daemon_sources += files(
  'backlog.c',
  'connections.c',
  'device_decoder.c',
  'input.c',
  'masks.c',
  'tile.c',
  'unpack.c',
)
