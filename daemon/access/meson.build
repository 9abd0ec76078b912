daemon_sources += files(
  'accept.c',
  'auth.c',
  'connections.c',
  'duplicates.c',
  'handshakes.c',
  'owner.c',
  'policy.c',
  'users.c',
)
