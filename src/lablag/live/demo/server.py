"""An OPC UA server on loopback that shows a table's rows, as a control system would."""

import pandas as pd
from asyncua import ua
from asyncua.common.node import Node
from asyncua.server.server import Server
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes

_NAMESPACE = "urn:lablag:demo"


class PlantServer:
    """A simulated control system: an OPC UA server with a node for each tag of a table and for each output."""

    def __init__(self, port: int) -> None:
        self.url = f"opc.tcp://127.0.0.1:{port}"
        self.server = Server()
        self.nodes: dict[str, Node] = {}
        self._kept: dict[str, ua.DataValue | None] = {}  # by tag with a history: the last value in it
        self._is_running = False

    @staticmethod
    def address(name: str) -> str:
        """Give the id of a tag's or an output's node, as the service's settings write it."""
        return f"nsu={_NAMESPACE};s={name}"

    async def build(self, table: pd.DataFrame, outputs: dict[str, str], *, history: bool = True) -> None:
        """Create a node for each column of a table, and a writable one of each name and type in `outputs`."""
        await self.server.init()
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        self.server.allow_remote_admin(False)
        space = await self.server.register_namespace(_NAMESPACE)
        plant = await self.server.nodes.objects.add_object(space, "Plant")
        tags = {str(tag): "Double" if table[tag].dtype.kind in "fiu" else "String" for tag in table}
        for name, kind in (tags | outputs).items():
            blank = ua.Variant(ua.get_default_value(ua.VariantType[kind]), ua.VariantType[kind])
            names = ua.NodeId.from_string(f"ns={space};s={name}"), ua.QualifiedName(name, space)
            self.nodes[name] = node = await plant.add_variable_with_id(*names, blank)
            waiting = ua.StatusCode(ua.UInt32(StatusCodes.BadWaitingForInitialData))
            await self.server.write_attribute_value(node.nodeid, ua.DataValue(StatusCode=waiting))
            if name in outputs:
                await node.set_writable()
            elif history:
                await node.set_attr_bit(AttributeIds.AccessLevel, ua.AccessLevel.HistoryRead)
                await node.set_attr_bit(AttributeIds.UserAccessLevel, ua.AccessLevel.HistoryRead)
                await self.server.iserver.history_manager.storage.new_historized_node(node.nodeid, None)
                self._kept[name] = None

    async def show(self, rows: pd.DataFrame) -> None:
        """Write rows to the nodes, with times in UTC. A missing value is a failed instrument.

        The history keeps only changes.
        """
        moments = pd.DatetimeIndex(rows.index).tz_localize("UTC").to_pydatetime()
        for tag in map(str, rows):
            node = self.nodes[tag].nodeid
            for moment, value in zip(moments, rows[tag].tolist(), strict=True):
                code = ua.StatusCode(ua.UInt32(StatusCodes.BadSensorFailure if pd.isna(value) else 0))
                variant = ua.Variant.from_python(
                    None if pd.isna(value) else value if isinstance(value, str) else float(value)
                )
                data = ua.DataValue(variant, code, moment)
                await self.server.write_attribute_value(node, data)
                if tag in self._kept and ((last := self._kept[tag]) is None or last.Value != variant):
                    await self.server.iserver.history_manager.storage.save_node_value(node, data)
                    self._kept[tag] = data

    async def start(self) -> None:
        """Start listening for clients."""
        await self.server.start()
        self._is_running = True

    async def stop(self) -> None:
        """Stop the server, if it is running."""
        if self._is_running:
            self._is_running = False
            await self.server.stop()
