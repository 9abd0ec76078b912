# What only the daemon reads and writes.
dialect_sources = files(
  'array.c',
  'cbor_reader.c',
  'dectris_v1.c',
  'dectris_v2.c',
  'dialect.c',
  'dialects.c',
  'dress.c',
  'imagezmq.c',
  'mask.c',
  'narrow.c',
  'odin.c',
  'sls.c',
)
dialects_need = [wire, dependency('libcbor')]
dialects = declare_dependency(
  dependencies: dialects_need,
  link_with: static_library('dialects', dialect_sources, dependencies: dialects_need))
