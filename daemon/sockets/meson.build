daemon_sources += files(
  'codec_threads.c',
  'path_lock.c',
  'socket.c',
)
