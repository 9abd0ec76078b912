daemon_sources += files(
  'accept.c',
  'connections.c',
  'door.c',
  'duplicates.c',
  'gate.c',
  'lobby.c',
  'owner.c',
  'users.c',
)
