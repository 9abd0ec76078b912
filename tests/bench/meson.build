executable('fluorod-bench-decode', 'decode.c', dependencies: codec)
executable('fluorod-bench-load', 'load.c', dependencies: [base, libfluorod_dep, threads])
executable('fluorod-bench-relay', 'relay.c', dependencies: [base, zmq])
subdir('core')
