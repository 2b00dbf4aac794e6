// Elements, messages, and talking to the server. Users' text only ever goes into text nodes.

const $ = (id) => document.getElementById(id);
const KEPT = `cardioform ${COHORT} `, RETRY_MS = 2000;
const outbox = [];
let toastTimer, delivering = false;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function say(text, fault = false) {
  Object.assign($("toast"), { textContent: text, className: fault ? "fault" : "", hidden: !text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), fault ? 9000 : 2000);
}

// Gives the answer, which has an `error` if the server refused. Throws only if there is no server to ask.
async function ask(path, query = {}, body) {
  const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const sent = body === undefined ? {} : { method: "POST", ...(body instanceof Blob ? { body } : json) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, sent);
  if (response.status === 403) throw new Error("Another server has taken this one's place.");
  if (response.status >= 500) return { error: "The server met a fault. Its terminal has the details." };
  return response.json();
}

// As `ask`, but says what went wrong, and then gives nothing.
async function tryTo(...request) {
  const answer = await ask(...request).catch(() => ({ error: "The server has stopped. Start cardioform review again, and open the address that it prints." }));
  if (answer.error) say(answer.error, true);
  return answer.error ? null : answer;
}

function storage(use) {
  try { return use(localStorage); } catch { return undefined; }  // It may be full, or turned off.
}

// Decisions and corrections go in order. Each stays in the browser until a server has answered, and may be sent twice.
function send(path, body, key = `${KEPT}${(performance.timeOrigin + performance.now()).toFixed(3)} ${newId()}`) {
  storage((kept) => kept.setItem(key, JSON.stringify({ path, body })));
  return new Promise((resolve) => {
    outbox.push({ path, body, key, resolve });
    deliver();
  });
}

async function deliver() {
  if (delivering) return;
  delivering = true;
  while (outbox.length) {
    const { path, body, key, resolve } = outbox[0];
    const answer = await ask(path, {}, body).catch(() => null);
    if (!answer) {
      say(`Not saved yet: the server has stopped. Start cardioform review again on port ${location.port} and open its address, and this browser will save your last changes.`, true);
      await new Promise((wake) => setTimeout(wake, RETRY_MS));
      continue;
    }
    storage((kept) => kept.removeItem(key));
    outbox.shift();
    if (answer.error) say(answer.error, true);
    resolve(answer);
  }
  delivering = false;
}

function sendLeftovers() {
  const keys = storage((kept) => Object.keys(kept).filter((key) => key.startsWith(KEPT)).sort()) ?? [];
  return Promise.all(keys.map((key) => {
    const { path, body } = JSON.parse(localStorage.getItem(key));
    return send(path, body, key);
  }));
}

function newId() {
  return crypto.getRandomValues(new Uint32Array(2)).join("-");
}

addEventListener("beforeunload", (event) => outbox.length && event.preventDefault());
