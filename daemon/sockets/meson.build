daemon_sources += files(
  'claim.c',
  'coders.c',
  'socket.c',
)
