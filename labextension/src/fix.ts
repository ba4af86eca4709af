/** The `%%agent` cell that asks for a failed cell to be mended. */

import type { Parser, SyntaxNode } from '@lezer/common';

import { RULE } from './syntax';

const BUILTINS = new Set(
  `abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict dir display divmod enumerate eval
  exec filter float format frozenset getattr globals hasattr hash hex id input int isinstance issubclass iter len list
  locals map max min next object oct open ord pow print property range repr reversed round set setattr slice sorted
  staticmethod str sum super tuple type vars zip`.split(/\s+/)
);
const LONGEST_ERROR = 1000;

export function fixCell(code: string, error: string, python: Parser): string {
  // Names in backticks are how a task takes variables in, and gives new ones back.
  const names = variables(code, python).map(name => `\`${name}\``);
  const task = [
    'This code raises an error. Fix it, and keep what it means to do.',
    ...(names.length ? [`Its variables: ${names.join(', ')}.`] : []),
    '```python',
    code.trimEnd(),
    '```',
    `The error: ${error
      .replace(/\x1b\[[\d;]*m/g, '')
      .slice(0, LONGEST_ERROR)
      .trim()}`
  ].flatMap(piece => piece.split('\n'));
  // With the closing rule as the only one, no `assert` in the code is taken for a test.
  return ['%%agent --no-tests', ...task.map(line => (RULE.test(line) ? `# ${line}` : line)), '---'].join(
    '\n'
  );
}

/** The notebook's variables that the code reads or sets. */
function variables(code: string, python: Parser): string[] {
  const names = new Set<string>();
  const own = new Set<string>();
  python.parse(code).iterate({
    enter: ({ name: kind, node, from, to }) => {
      const isKeyword = node.parent?.name === 'ArgList' && node.nextSibling?.name === 'AssignOp';
      if (kind === 'VariableName' && !isKeyword) {
        (isOwn(node) ? own : names).add(code.slice(from, to));
      }
    }
  });
  return [...names].filter(
    name => !own.has(name) && !BUILTINS.has(name) && !/(Error|Exception|Warning)$/.test(name)
  );
}

/** An import, a parameter, the variable of a loop or a `with`, or a function's local. */
function isOwn(node: SyntaxNode): boolean {
  const siblings = (step: 'prevSibling' | 'nextSibling') => {
    const kinds = [];
    for (let at = node[step]; at; at = at[step]) {
      kinds.push(at.name);
    }
    return kinds;
  };
  let inFunction = false;
  for (let at = node.parent; at; at = at.parent) {
    inFunction ||= at.name === 'FunctionDefinition' || at.name === 'ClassDefinition';
  }
  return (
    ['ImportStatement', 'ParamList'].includes(node.parent?.name ?? '') ||
    node.prevSibling?.name === 'as' ||
    siblings('prevSibling').find(kind => kind === 'for' || kind === 'in') === 'for' ||
    (inFunction && node.parent?.name === 'AssignStatement' && siblings('nextSibling').includes('AssignOp'))
  );
}
