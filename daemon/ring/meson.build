daemon_sources += files(
  'producer.c',
  'reader.c',
  'ring.c',
)
