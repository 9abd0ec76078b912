daemon_sources += files(
  'capture.c',
  'egress.c',
  'form.c',
  'item.c',
  'passes.c',
  'pump.c',
  'relay.c',
  'result.c',
  'sampler.c',
  'sources.c',
)
