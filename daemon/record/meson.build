daemon_sources += files(
  'naming.c',
  'recorder.c',
  'recording.c',
  'reel.c',
  'scribe.c',
  'shot.c',
)
