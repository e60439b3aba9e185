#!/bin/sh
# Run a command with Gazebo's and ROS's discovery kept on this machine: in a network of its own
# where the system allows one, and otherwise bound to the loopback interface.
export GZ_IP=127.0.0.1 ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST PATH="$PATH:/usr/sbin"
if unshare --map-root-user --net ip link set lo up 2>/dev/null; then
    exec unshare --map-root-user --net sh -c \
        'ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && exec "$@"' sh "$@"
fi
exec "$@"
