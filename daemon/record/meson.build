daemon_sources += files(
  'entries.c',
  'entry.c',
  'file.c',
  'naming.c',
  'recorder.c',
  'recording.c',
)
