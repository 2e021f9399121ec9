// Buys once with the official npm client. Arguments: folder of the packages, key, network, URL,
// and the body, or else @FILE, its type, and the file for the result.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const [folder, key, network, url, sent, type, saveAs] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { x402Client, wrapFetchWithPayment } = require("@x402/fetch");
const { ExactEvmScheme } = require("@x402/evm");
const { privateKeyToAccount } = require("viem/accounts");

const client = new x402Client().register(network, new ExactEvmScheme(privateKeyToAccount(key)));
// The practice token is not among the assets that the client pays in by default.
client.setSpendControls(false);
const body = saveAs ? readFileSync(sent.slice(1)) : sent;
const headers = type ? { "content-type": type } : {};
const reply = await wrapFetchWithPayment(fetch, client)(url, { method: "POST", body, headers });
const result = Buffer.from(await reply.arrayBuffer());
if (saveAs) writeFileSync(saveAs, result);
const text = saveAs ? reply.headers.get("content-type") : result.toString();
console.log(JSON.stringify({ status: reply.status, text }));
