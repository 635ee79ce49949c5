// A node-opcua server on loopback. Each line of input is a JSON command, and is answered by a line that starts with "=".
import { createInterface } from "node:readline";
import { DataType, MessageSecurityMode, OPCUACertificateManager, OPCUAServer } from "node-opcua";
import { SecurityPolicy, StatusCodes, Variant, standardUnits } from "node-opcua";

const { port, folder, secure } = JSON.parse(process.argv[2]);
const store = (name) =>
  new OPCUACertificateManager({ rootFolder: `${folder}/${name}`, automaticallyAcceptUnknownCertificate: true });
const server = new OPCUAServer({
  port,
  host: "127.0.0.1",
  hostname: "127.0.0.1",
  serverInfo: { applicationUri: "urn:server" },
  certificateFile: `${folder}/server.pem`,
  privateKeyFile: `${folder}/server-key.pem`,
  serverCertificateManager: store("pki"),
  userCertificateManager: store("user-pki"),
  securityModes: [secure ? MessageSecurityMode.SignAndEncrypt : MessageSecurityMode.None],
  securityPolicies: [secure ? SecurityPolicy.Basic256Sha256 : SecurityPolicy.None],
  allowAnonymous: !secure,
  userManager: { isValidUser: (name, password) => name === "ann" && password === "right-word" },
  maxConnectionsPerEndpoint: 1000,
  serverCapabilities: {
    maxSessions: 1000, // a cut connection leaves its session behind
    maxBrowseContinuationPoints: 1,
    maxHistoryContinuationPoints: 1,
    operationLimits: {
      maxNodesPerRead: 40,
      maxNodesPerBrowse: 30,
      maxNodesPerWrite: 2,
      maxMonitoredItemsPerCall: 2,
      maxNodesPerHistoryReadData: 1,
    },
  },
});
await server.initialize();
const space = server.engine.addressSpace;
const own = space.registerNamespace("urn:plant");
const plant = own.addFolder(space.rootFolder.objects, { browseName: "Plant" });
const nodes = {};
const types = { pump: "Boolean", grade: "UInt32" };

space.findNode("i=11273").bindVariable({ get: () => new Variant({ dataType: DataType.UInt32, value: 50 }) }, true); // MaxReturnDataValues

function record(name, node) {
  space.installHistoricalDataNode(node, { maxOnlineValues: 100_000 });
  nodes[name] = node;
}

const commands = {
  tags(names) {
    for (const name of names) {
      const about = { browseName: name, description: `The reading of ${name}`, organizedBy: plant, dataType: "Double" };
      const range = { engineeringUnits: standardUnits.degree_celsius, engineeringUnitsRange: { low: 0, high: 100 } };
      record(name, own.addAnalogDataItem({ ...about, ...range, accessLevel: "CurrentRead" }));
    }
  },
  discrete() {
    record(
      "pump",
      own.addTwoStateDiscrete({ browseName: "pump", organizedBy: plant, trueState: "Running", falseState: "Stopped" }),
    );
    record(
      "grade",
      own.addMultiStateDiscrete({ browseName: "grade", organizedBy: plant, enumStrings: ["Light", "Heavy"], value: 0 }),
    );
  },
  outputs(kinds) {
    for (const [name, dataType] of Object.entries(kinds)) {
      nodes[name] = own.addVariable({ browseName: name, organizedBy: plant, dataType });
    }
  },
  // Folders that each need a continuation point, and lead back to the top.
  crowd([folders, size]) {
    for (let at = 0; at < folders; at++) {
      const area = own.addFolder(plant, { browseName: `Area ${at}` });
      area.addReference({ referenceType: "Organizes", nodeId: plant });
      for (let place = 0; place < size; place++) {
        own.addVariable({
          browseName: `T${place}`,
          organizedBy: area,
          dataType: "Double",
          accessLevel: "CurrentRead | HistoryRead",
        });
      }
    }
  },
  show(readings) {
    for (const [name, milliseconds, value] of readings) {
      const quality = value === null ? StatusCodes.BadSensorFailure : StatusCodes.Good;
      nodes[name].setValueFromSource(
        { dataType: types[name] ?? "Double", value: value ?? 0 },
        quality,
        new Date(milliseconds),
      );
    }
  },
  value: (name) => nodes[name].readValue().value.value,
  id: (name) => nodes[name].nodeId.toString(),
};

await server.start();
for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line);
  console.log(`=${JSON.stringify(commands[name](argument) ?? null)}`);
}
process.exit();
