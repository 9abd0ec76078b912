subdir('codec')

wire = declare_dependency(
  dependencies: [base, codec, jansson],
  link_with: static_library('wire', 'wire/address.c', 'wire/certificate.c', 'wire/endpoint.c',
    'wire/header.c', 'wire/json_text.c', 'wire/network.c', 'wire/ring.c',
    dependencies: [base, jansson], gnu_symbol_visibility: 'hidden'))

# What only the daemon reads and writes.
dialects_need = [wire, dependency('libcbor')]
dialects = declare_dependency(
  dependencies: dialects_need,
  link_with: static_library('dialects', 'wire/array.c', 'wire/cbor.c', 'wire/dectris_v1.c',
    'wire/dectris_v2.c', 'wire/dialect.c', 'wire/dialects.c', 'wire/dress.c', 'wire/imagezmq.c',
    'wire/mask.c', 'wire/narrow.c', 'wire/odin.c', 'wire/sls.c',
    dependencies: dialects_need))

subdir('files')
subdir('recording')
