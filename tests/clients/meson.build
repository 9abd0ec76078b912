foreach name : ['ring_packets', 'library_ring', 'library_sockets']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [libfluorod_dep, wire, zmq, threads, cmocka]), suite: 'clients')
endforeach

foreach name : ['control', 'copier']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    c_args: '-Wno-unused-parameter', dependencies: [client, cmocka]), suite: 'clients')
endforeach

executable('fluorod-drive', 'drive.c', dependencies: [base, libfluorod_dep])
executable('fluorod-client-process', 'client_process.c', dependencies: libfluorod_dep)
