// The engine has no event for a rejection that nobody handles, so src/runtime/rejections.js watches every
// promise. It can wrap the functions that make them, but not the two pieces of syntax that do: async functions
// and `new`. This rewrites those, in the whole bundle:
//
//   async function f(a) { ... }    function f($0, ...$rest) { return $warpboxAsync(async (a) => { ... }, $0, ...$rest); }
//   new Promise(executor)          ($warpboxWatch(new Promise(executor)))
//
// The inner arrow function has the outer one's `this`, `arguments` and `super`.

/** @typedef {{ type?: string, start: number, end: number, [field: string]: any }} Node */
/** @typedef {{ at: number, text: string, removed?: number }} Edit */
/** @typedef {{ before: Edit[], after: Edit[] }} Edits Those that come before a node's children's, and after. */

/**
 * Parameters that take any arguments, and give a function the `length` that it had.
 * @param {Node} node
 */
function forwarded(node) {
  const names = [];
  for (const { type } of node.params) {
    if (type === "AssignmentPattern" || type === "RestElement") break;
    names.push(`$warpbox${names.length}`);
  }
  return [...names, "...$warpboxRest"].join(", ");
}

/**
 * @param {string} code
 * @param {Node} node A function that is not an arrow function, and perhaps a method's.
 * @returns {Edits}
 */
function wrapFunction(code, node) {
  const list = forwarded(node);
  const parameters = code.indexOf("(", node.id?.end ?? node.start);
  return {
    before: [
      { at: parameters, text: `(${list}) { return $warpboxAsync(async ` },
      { at: node.body.start, text: "=> " },
    ],
    after: [{ at: node.end, text: `, ${list}); }` }],
  };
}

/** @param {Node | null | undefined} node */
const isAsync = (node) => node?.async === true && !node.generator;

/**
 * @param {string} code
 * @param {Node} node
 * @returns {Edits | undefined}
 */
function editsOf(code, node) {
  const keyword = () => ({ at: code.indexOf("async", node.start), text: "", removed: "async".length });
  if ((node.type === "MethodDefinition" || node.method === true) && isAsync(node.value)) {
    return { before: [keyword()], after: [] };
  }
  if (node.type === "ArrowFunctionExpression" && isAsync(node)) {
    const list = forwarded(node);
    return {
      before: [{ at: node.start, text: `(${list}) => $warpboxAsync(` }],
      after: [{ at: node.end, text: `, ${list})` }],
    };
  }
  if (isAsync(node)) {
    const edits = wrapFunction(code, node);
    // A method's function starts at its parameters, after the keyword and the name.
    if (code.startsWith("async", node.start)) edits.before.unshift(keyword());
    return edits;
  }
  // `Promise` may go by any name, but it takes one argument.
  if (node.type === "NewExpression" && node.arguments.length === 1 && node.arguments[0].type !== "Literal") {
    return { before: [{ at: node.start, text: "($warpboxWatch(" }], after: [{ at: node.end, text: "))" }] };
  }
  return undefined;
}

/**
 * Every line keeps its number.
 * @param {string} code As the bundler prints it.
 * @param {object} program The code's syntax tree.
 */
export function watchPromises(code, program) {
  /** @type {Edit[]} */
  const edits = [];
  /** @type {({ node: Node } | { after: Edit[] })[]} */
  const pending = [{ node: /** @type {Node} */ (program) }];
  for (let step = pending.pop(); step !== undefined; step = pending.pop()) {
    if ("after" in step) {
      edits.push(...step.after);
      continue;
    }
    const own = editsOf(code, step.node);
    if (own !== undefined) {
      edits.push(...own.before);
      pending.push({ after: own.after });
    }
    for (const child of Object.values(step.node).reverse()) {
      if (typeof child === "object" && child !== null) pending.push({ node: child });
    }
  }
  // The sort is stable, so edits at one place stay nested as their nodes are.
  edits.sort((a, b) => a.at - b.at);
  let result = "";
  let copied = 0;
  for (const { at, text, removed = 0 } of edits) {
    result += code.slice(copied, at) + text;
    copied = at + removed;
  }
  return result + code.slice(copied);
}
