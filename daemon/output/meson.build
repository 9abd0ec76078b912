daemon_sources += files(
  'port.c',
  'push.c',
  'receipts.c',
  'regulation.c',
  'subscribers.c',
  'viewers.c',
)
