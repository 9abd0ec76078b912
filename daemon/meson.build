inih = dependency('inih')
daemon_args = []
# Debian's inih can be told at run time to read lines longer than 200 bytes.
if cc.has_header_symbol('ini.h', 'ini_max_line', prefix: '#include <stdbool.h>', dependencies: inih)
  daemon_args += '-DFL_INIH_IS_ADJUSTABLE'
endif
daemon_needs = [streams, dialects, files_dep, recording, zmq, inih, dependency('libuv'),
                dependency('libsystemd'),
                dependency('zlib', include_type: 'system'),
                dependency('libmicrohttpd', version: '>= 0.9.74', include_type: 'system')]

daemon_sources = files('budget.c', 'daemon.c', 'json.c', 'log.c', 'oom.c')
subdir('config')
subdir('calibration')
subdir('access')
subdir('sockets')
subdir('accounting')
subdir('input')
subdir('pipeline')
subdir('output')
subdir('ring')
subdir('record')
subdir('monitor')
subdir('control')
subdir('commands')
subdir('http')

daemon_parts = declare_dependency(
  dependencies: daemon_needs,
  link_with: static_library('daemon', daemon_sources, page,
    c_args: daemon_args, dependencies: daemon_needs))

fluorod = executable('fluorod', 'main.c', dependencies: daemon_parts, install: true)
