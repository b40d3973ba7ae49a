# SPDX-License-Identifier: GPL-2.0
"""The ways in which a tunnel frames its packets and finds its peer."""

# pylint: disable=missing-function-docstring

# The modes share their signatures, and no address is ever changed.
# pylint: disable=unused-argument,dangerous-default-value

import rig
import wire
from rig import FAR_B, INNER_A, INNER_B, OUTER_A, OUTER_B, PORT

KEY = 0x01020304
MAC = {INNER_A[4]: "00:00:5e:00:53:01", INNER_B[4]: "00:00:5e:00:53:02"}


class Bare:
    """The payload is the packet."""

    # What lies between the UDP header and an IP packet.
    overhead = 0
    keepalive = b""

    def tunnel(self, local, remote, inner, far):
        return rig.tunnel(rig.ends(local, remote), inner)

    def wrap(self, packet, inner=INNER_B, far=INNER_A):
        """Return the payload in which the end that has `inner` sends a packet."""
        return packet

    def end_a(self, outer, remote=OUTER_B):
        return self.tunnel(OUTER_A[outer], remote[outer], INNER_A, INNER_B)

    def end_b(self, outer, local=OUTER_B):
        return self.tunnel(local[outer], OUTER_A[outer], INNER_B, INNER_A)

    def tunnelled(self, outer):
        return rig.cabled(self.end_a(outer), self.end_b(outer))

    def routed(self, outer, in_router=()):
        return rig.routed(self.end_a(outer, FAR_B), in_router, self.end_b(outer, FAR_B))

    def one_sided(self, outer):
        a, b = rig.cabled(self.end_a(outer))
        peer = b.udp(OUTER_B[outer], PORT)
        peer.connect((OUTER_A[outer], PORT))
        return a, b, peer


class Keyed(Bare):
    """It is GRE with a key."""

    overhead = 8
    keepalive = wire.gre(KEY)

    def tunnel(self, local, remote, inner, far):
        return rig.tunnel(f"{rig.ends(local, remote)} key {KEY}", inner)

    def wrap(self, packet, inner=INNER_B, far=INNER_A):
        return wire.gre(KEY, packet)


class Ethernet(Keyed):
    """That holds a frame."""

    overhead = 8 + 14

    def tunnel(self, local, remote, inner, far):
        words = f"port {PORT} {rig.ends(local, remote)} key {KEY} mode ethernet"
        return (
            f"link add t0 address {MAC[inner[4]]} type udptun {words}",
            *rig.addresses("t0", inner),
            *(f"neigh add {address} lladdr {MAC[far[4]]} dev t0" for address in far.values()),
        )

    def wrap(self, packet, inner=INNER_B, far=INNER_A):
        return wire.gre(KEY, wire.frame(MAC[inner[4]], MAC[far[4]], packet), wire.ETH_P_TEB)


class External(Keyed):
    """Routes give the peer and the key."""

    def tunnel(self, local, remote, inner, far):
        encap = f"encap {'ip6' if ':' in remote else 'ip'} id {KEY} dst {remote}"
        return (
            *rig.tunnel(f"local {local} external", inner),
            *(f"route add {address} {encap} dev t0" for address in far.values()),
        )


BARE, KEYED, ETHERNET, EXTERNAL = Bare(), Keyed(), Ethernet(), External()


def variants(*pairs):
    """Name each pair of a mode and an outer IP version."""
    return [
        rig.KsftNamedVariant(f"{type(mode).__name__.lower()}_over_ipv{outer}", mode, outer)
        for mode, outer in pairs
    ]
