// Reads a shop with x402scan's discovery library. Arguments: folder of the packages, the shop's URL.
import { createRequire } from "node:module";

const [folder, origin] = process.argv.slice(2);
const scan = createRequire(`${folder}/`)("@agentcash/discovery");

const openApi = (await scan.getOpenAPI(origin)).value;
const listed = scan.checkL2ForOpenAPI(openApi);
const warnings = [
  ...scan.getWarningsForOpenAPI(openApi),
  ...scan.getWarningsForL2(listed),
  ...scan.getWarningsForL4(scan.checkL4ForOpenAPI(openApi)),
  ...(await scan.getWarningsForFavicon(origin)).value,
];
const routes = {};
for (const { path, price } of listed.routes) {
  const read = (await scan.checkEndpointSchema({ url: origin + path })).advisories;
  const probed = (await scan.checkEndpointSchema({ url: origin + path, probe: true })).advisories;
  warnings.push(...[...read, ...probed].flatMap(scan.getWarningsForL3));
  routes[path] = { price, read, probed };
}
console.log(JSON.stringify({ warnings, routes }));
