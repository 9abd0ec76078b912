# systemd looks under /usr/local/lib as well as /usr/lib.
configure_file(input: 'fluorod.service.in', output: 'fluorod.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')
install_data('fluorod.sysusers', rename: 'fluorod.conf', install_dir: 'lib/sysusers.d')

# Not into /etc, where installing again would overwrite the user's own.
install_data('fluorod.conf', install_dir: get_option('datadir') / 'fluorod')
