executable('fluorod-bench-decode', 'decode.c', dependencies: codec)
executable('fluorod-bench-load', 'load.c', dependencies: [base, libfluorod_dep, threads])
executable('fluorod-bench-modules', 'modules.c', dependencies: [base, libfluorod_dep, threads])
executable('fluorod-bench-relay', 'relay.c', dependencies: [base, zmq])
executable('fluorod-bench-codec', 'device_codec.c', '../../daemon/input/unpack.c',
  '../../daemon/sockets/codec_threads.c', dependencies: coded_samples)
subdir('core')
