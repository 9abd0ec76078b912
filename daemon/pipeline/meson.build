daemon_sources += files(
  'capture.c',
  'consumer.c',
  'egress.c',
  'histories.c',
  'intake.c',
  'message.c',
  'passes.c',
  'pump.c',
  'result.c',
  'sampler.c',
  'spec.c',
)
