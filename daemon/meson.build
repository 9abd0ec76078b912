daemon_needs = [streams, dialects, files_dep, recording, zmq, dependency('libuv'),
                dependency('libsystemd'),
                dependency('zlib', include_type: 'system'),
                dependency('libmicrohttpd', version: '>= 0.9.74', include_type: 'system')]

daemon_sources = files('budget.c', 'daemon.c', 'describe.c', 'json.c', 'log.c', 'oom.c', 'run.c')
subdir('config')
subdir('calibration')
subdir('access')
subdir('sockets')
subdir('accounting')
subdir('input')
subdir('tiles')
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
    dependencies: daemon_needs))

fluorod = executable('fluorod', 'main.c', dependencies: daemon_parts, install: true)
