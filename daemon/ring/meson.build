daemon_sources += files(
  'copy_queue.c',
  'device_cells.c',
  'producer.c',
  'reader.c',
  'ring.c',
)
