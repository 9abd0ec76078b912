client_needs = [wire, zmq, jansson, threads]
client_parts = static_library('client',
  'attachment.c', 'connection.c', 'control.c', 'copier.c', 'delivery.c', 'ends.c', 'frame_merge.c',
  'gpu.c', 'handshake.c', 'library.c', 'merge.c', 'message.c', 'receiver.c', 'regulation.c',
  'ring_reader.c', 'ring_writer.c', 'sender.c', 'socket_reader.c', 'socket_writer.c',
  dependencies: client_needs, gnu_symbol_visibility: 'hidden')

# For our own programs, which also call what the shared library hides.
client = declare_dependency(link_with: client_parts, dependencies: client_needs)

libfluorod = shared_library('fluorod', link_whole: client_parts, dependencies: client_needs,
  # clang leaves a sanitizer's runtime to the program.
  override_options: get_option('b_sanitize') == 'none' and not get_option('fuzz') ? [] :
                    ['b_lundef=false'],
  version: meson.project_version(),
  soversion: '0',
  install: true)

libfluorod_dep = declare_dependency(link_with: libfluorod, include_directories: 'include')
meson.override_dependency('fluorod', libfluorod_dep)

install_headers('include/fluorod.h')
import('pkgconfig').generate(libfluorod,
  name: 'fluorod',
  description: 'Sends frames to the fluorod daemon, receives its results and controls it')

executable('fluorod-example', 'example.c', dependencies: libfluorod_dep)
executable('fluorod-control-example', 'control_example.c', dependencies: libfluorod_dep)
