/** In an `%%agent` cell, the task is shown as prose and only the tests as Python. In `%%check`, the code is too. */

import { Language, language } from '@codemirror/language';
import { Compartment, EditorState, type Extension, Prec, type Range } from '@codemirror/state';
import { Decoration, type DecorationSet, EditorView } from '@codemirror/view';
import { type Input, Parser, type PartialParse } from '@lezer/common';

import { isAgentCell, isCheckCell, partsOf } from './syntax';

const NAME = Decoration.mark({ class: 'agentnb-name' });

/**
 * Python's parser, to which all else is comment: a quote or bracket in the task must not run on into them.
 * Blanks would not do, since between tokens Lab's completer offers every token of the cell.
 */
class TestsParser extends Parser {
  constructor(private readonly python: Parser) {
    super();
  }

  createParse(input: Input): PartialParse {
    const lines = input.read(0, input.length).split('\n');
    const parts = partsOf(lines);
    return this.python.startParse(
      lines
        .map((line, n) => (parts[n] === 'tests' || parts[n] === 'code' ? line : '#'.repeat(line.length)))
        .join('\n')
    );
  }
}

/** Gives each editor its extension, which comes and goes with the magic on its first line. */
export function agentCells(python: Language): (source: string) => Extension {
  const slot = new Compartment();
  const check = [
    Prec.highest(language.of(new Language(python.data, new TestsParser(python.parser), [], python.name))),
    EditorView.decorations.compute(['doc'], decorate)
  ];
  const [agent, plain] = [[check, EditorView.lineWrapping], []];
  const extensionFor = (source: string) =>
    isAgentCell(source) ? agent : isCheckCell(source) ? check : plain;
  const follow = EditorState.transactionExtender.of(({ startState, newDoc }) => {
    const wanted = extensionFor(newDoc.sliceString(0, 200));
    return wanted === slot.get(startState) ? null : { effects: slot.reconfigure(wanted) };
  });
  return source => [slot.of(extensionFor(source)), follow];
}

function decorate({ doc }: EditorState): DecorationSet {
  const ranges: Range<Decoration>[] = [];
  partsOf(doc.toJSON()).forEach((part, n) => {
    const { from, text } = doc.line(n + 1);
    ranges.push(Decoration.line({ class: `agentnb-${part}` }).range(from));
    for (const name of part === 'prose' ? text.matchAll(/`[^`]+`/g) : []) {
      ranges.push(NAME.range(from + name.index, from + name.index + name[0].length));
    }
  });
  return Decoration.set(ranges, true);
}
