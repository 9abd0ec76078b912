daemon_sources += files(
  'capture_requests.c',
  'change.c',
  'command.c',
  'dispatch.c',
  'draft.c',
  'drain.c',
  'mode_change.c',
  'recording_sessions.c',
  'request.c',
  'server.c',
  'signals.c',
  'socket_events.c',
)
