# The one list of dialects. NAME.c defines fl_dialect_NAME.
dialect_names = [
  'native',
  'array',
  'adzmq',
  'imagezmq',
  'dectris_v1',
  'dectris_v2',
  'slsreceiver',
  'odin_data',
]

dialect_sources = files('announcement.c', 'cbor_reader.c', 'dialect.c', 'json_part.c', 'low_depth.c', 'mask.c',
  'parse.c', 'read.c', 'write.c')
dialect_entries = []
foreach name : dialect_names
  dialect_sources += files(name + '.c')
  dialect_entries += 'X(@0@)'.format(name)
endforeach
configure_file(output: 'list.h', configuration: {'FL_DIALECTS(X)': ' '.join(dialect_entries)})

# Only the daemon reads and writes them.
dialects_need = [wire, dependency('libcbor')]
dialects = declare_dependency(
  dependencies: dialects_need,
  link_with: static_library('dialects', dialect_sources, dependencies: dialects_need))
