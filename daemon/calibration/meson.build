# The file's format, which has a fuzzer.
set_sources = files(
  'set.c',
  'set_lag.c',
  'set_member.c',
  'set_references.c',
  'set_settings.c',
)
daemon_sources += set_sources + files(
  'report.c',
  'restore.c',
  'store.c',
)
