daemon_sources += files(
  'captures.c',
  'change.c',
  'commands.c',
  'control.c',
  'drain.c',
  'members.c',
  'records.c',
  'server.c',
  'service.c',
)
