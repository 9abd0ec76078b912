project('fluorod', 'c',
  # The one number stands in the Python package, which has to build without the rest.
  version: run_command('grep', '^__version__ =', files('clients/python/fluorod/__init__.py'),
                       check: true).stdout().split('"')[1],
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
fs = import('fs')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DFL_VERSION="@0@"'.format(meson.project_version()),
  # A fused multiply-add rounds differently, and the CPU must give the GPU's bits.
  '-ffp-contract=off',
  cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
                             '-Wformat=2', '-Wundef', '-Wno-missing-field-initializers'),
  language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# Includes are written from the root, as in "kernels/chain/stage.h".
root = include_directories('.')

libm = cc.find_library('m')
threads = dependency('threads')
jansson = dependency('jansson')
zmq = dependency('libzmq', version: '>= 4.3', include_type: 'system')

subdir('base')
subdir('proto')
subdir('kernels')
subdir('streams')
subdir('daemon')
subdir('clients')
subdir('docs/man')
subdir('systemd')

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
endif
