test('ring-packets', executable('test-ring-packets', 'test_ring_packets.c',
  c_args: '-Wno-unused-parameter', dependencies: [wire, cmocka]), suite: 'clients')
