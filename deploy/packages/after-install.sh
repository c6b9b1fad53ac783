#!/bin/sh
# Makes the account and its folder. It starts nothing new: a node may only want the CLI, or have no token yet.
set -eu
name=@PACKAGE@

getent group $name > /dev/null || groupadd --system $name
getent passwd $name > /dev/null ||
  useradd --system --gid $name --home-dir /var/lib/$name --no-create-home --shell /sbin/nologin $name
# A Jetson gives its GPU to this group. The unit cannot name it, since not every machine has it.
if [ $name = gpucensus-agent ] && getent group render > /dev/null; then
  usermod --append --groups render $name
fi
# systemd before 235 has no StateDirectory.
[ -d /var/lib/$name ] || install -d -m 700 -o $name -g $name /var/lib/$name

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart $name.service || echo "$name did not restart: see journalctl -u $name" >&2
fi
