// Buys once with the official npm client. Arguments: folder of the packages, key, network, URL, body.
import { createRequire } from "node:module";

const [folder, key, network, url, body] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { x402Client, wrapFetchWithPayment } = require("@x402/fetch");
const { ExactEvmScheme } = require("@x402/evm");
const { privateKeyToAccount } = require("viem/accounts");

const client = new x402Client().register(network, new ExactEvmScheme(privateKeyToAccount(key)));
// The practice token is not among the assets that the client pays in by default.
client.setSpendControls(false);
const reply = await wrapFetchWithPayment(fetch, client)(url, { method: "POST", body });
console.log(JSON.stringify({ status: reply.status, text: await reply.text() }));
