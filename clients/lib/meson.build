libfluorod = shared_library('fluorod',
  'attachment.c', 'connection.c', 'ends.c', 'frame_merge.c', 'library.c', 'merge.c', 'message.c',
  'proof.c', 'receiver.c', 'regulation.c', 'ring_reader.c', 'ring_writer.c', 'sender.c',
  'socket_reader.c', 'socket_writer.c',
  dependencies: [admission, jansson, threads],
  gnu_symbol_visibility: 'hidden',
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
  description: 'Sends frames to the fluorod daemon and receives its results')

executable('fluorod-example', 'example.c', dependencies: libfluorod_dep)
