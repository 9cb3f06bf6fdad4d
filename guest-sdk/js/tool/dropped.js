// The engine has no event for a rejection that nobody handles, so `main();` of an async function would fail
// in silence. Each call whose value is dropped goes through `dropped` of src/runtime/tasks.js.

/** @typedef {{ type?: string, start: number, end: number, [field: string]: any }} Node */

/**
 * @param {Node} statement
 * @returns {Node | undefined}
 */
function droppedCall(statement) {
  if (statement.type !== "ExpressionStatement") return undefined;
  let value = statement.expression;
  while (value.operator === "void" || value.type === "ParenthesizedExpression") {
    value = value.argument ?? value.expression;
  }
  const isCall = ["CallExpression", "NewExpression", "ChainExpression"].includes(value.type);
  return isCall && value.callee?.type !== "Super" ? value : undefined;
}

/**
 * Every line keeps its number.
 * @param {string} code
 * @param {object} program The code's syntax tree.
 */
export function watchDroppedPromises(code, program) {
  /** @type {[number, string][]} */
  const insertions = [];
  const pending = [/** @type {Node} */ (program)];
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    const call = droppedCall(node);
    if (call !== undefined) insertions.push([call.start, " $warpboxDropped("], [call.end, ")"]);
    for (const child of Object.values(node)) {
      if (typeof child === "object" && child !== null) pending.push(child);
    }
  }
  insertions.sort(([a], [b]) => a - b);
  const parts = insertions.map(([at, text], index) => code.slice(insertions[index - 1]?.[0] ?? 0, at) + text);
  return parts.join("") + code.slice(insertions.at(-1)?.[0] ?? 0);
}
