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

subdir('http/page')

daemon_parts = declare_dependency(
  dependencies: daemon_needs,
  link_with: static_library('daemon',
    'budget.c', 'daemon.c', 'json.c', 'log.c', 'scarcity.c',
    'access/accept.c', 'access/connections.c', 'access/door.c', 'access/duplicates.c',
    'access/gate.c', 'access/lobby.c', 'access/owner.c', 'access/users.c',
    'calibration/report.c', 'calibration/restore.c', 'calibration/set.c', 'calibration/store.c',
    'config/access.c', 'config/config.c', 'config/http_address.c', 'config/key.c',
    'config/references.c',
    'control/bottleneck.c', 'control/calibrate.c', 'control/captures.c', 'control/change.c',
    'control/commands.c', 'control/control.c', 'control/defects.c', 'control/diagnosis.c',
    'control/drain.c', 'control/edits.c', 'control/effort.c', 'control/health.c',
    'control/members.c', 'control/metrics.c', 'control/record.c', 'control/records.c',
    'control/reload.c', 'control/server.c', 'control/service.c',
    'control/sets.c', 'control/snapshot.c', 'control/stages.c', 'control/status.c',
    'control/steering.c', 'control/timing.c', 'control/trace.c', 'control/watch.c',
    'frames/capture.c', 'frames/census.c', 'frames/coverage.c', 'frames/egress.c',
    'frames/endings.c', 'frames/form.c', 'frames/runs.c',
    'frames/intake.c', 'frames/item.c', 'frames/ledger.c', 'frames/numbering.c',
    'frames/passes.c', 'frames/pump.c', 'frames/relay.c', 'frames/result.c', 'frames/sampler.c', 'frames/sources.c',
    'http/api.c', 'http/encoder.c', 'http/exchange.c', 'http/guard.c', 'http/http.c',
    'http/listener.c', 'http/monitoring.c', 'http/peers.c', 'http/previews.c', 'http/routes.c',
    'record/naming.c', 'record/recorder.c', 'record/recording.c', 'record/reel.c',
    'record/scribe.c', 'record/shot.c',
    'ring/producer.c', 'ring/reader.c', 'ring/ring.c',
    'sockets/audience.c', 'sockets/backlog.c', 'sockets/claim.c', 'sockets/coders.c',
    'sockets/holders.c', 'sockets/input.c', 'sockets/outputs.c', 'sockets/port.c',
    'sockets/regulation.c', 'sockets/series.c', 'sockets/socket.c', 'sockets/unpack.c',
    'sockets/viewers.c',
    page, c_args: daemon_args, dependencies: daemon_needs))

fluorod = executable('fluorod', 'main.c', dependencies: daemon_parts, install: true)
