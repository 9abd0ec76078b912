# systemd looks under /usr/local/lib as well as /usr/lib.
units = {
  'fluorod.service': {'name': 'fluorod', 'for': '', 'flags': '--config /etc/fluorod/fluorod.conf'},
  'fluorod@.service': {'name': 'fluorod@%i', 'for': ' for %i',
                       'flags': '--instance %i --config /etc/fluorod/%i.conf'},
}
foreach unit, words : units
  configure_file(input: 'fluorod.service.in', output: unit,
    configuration: words + {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system')
endforeach
install_data('fluorod.sysusers', rename: 'fluorod.conf', install_dir: 'lib/sysusers.d')

# Not into /etc, where installing again would overwrite the user's own.
install_data('fluorod.conf', install_dir: get_option('datadir') / 'fluorod')
install_data('alerts.yml', install_dir: get_option('datadir') / 'fluorod')
