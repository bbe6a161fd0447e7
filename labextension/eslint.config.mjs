import js from '@eslint/js';
import typescript from 'typescript-eslint';

const NAME = '/^(tr|trIn|trCount|counted)$/';
const CALL = `CallExpression:matches([callee.name=${NAME}], [callee.property.name=${NAME}])`;
const MESSAGES = { tr: [0], trIn: [0, 1], trCount: [0, 1], counted: [1, 2] };
// Two words in a row, or one that has a capital. Class names, markup and code are no prose.
const PROSE = String.raw`/^(?!asc-|[<;]|linear-gradient)(.*\b[a-zA-Z]{2,} [a-z]{2,}|[A-Z][a-z]+[ .:]|[A-Z][a-z]+$)/`;
const NOT_READ = [
  `${CALL} > *`,
  'BinaryExpression[operator="==="] > *',
  'CallExpression[callee.property.name=/^(startsWith|querySelector(All)?)$/] > *',
  'Property[key.name=/^(description|factory)$/] > *',
  'VariableDeclarator[id.name="FACTORY"] > *'
];
const WORDING = [
  ...Object.entries(MESSAGES).flatMap(([name, places]) =>
    places.map(at => ({
      selector: `CallExpression:matches([callee.name=${name}], [callee.property.name=${name}])[arguments.${at}.type!=Literal]`,
      message: 'A message is one constant string, with {placeholders}.'
    }))
  ),
  {
    selector: `:matches(${CALL}, TemplateLiteral) ${CALL}`,
    message: '`make catalog` misses a message here. Give it a variable of its own.'
  },
  {
    selector: `:matches(Literal[value=${PROSE}]:not(${NOT_READ.join()}), TemplateElement[value.raw=${PROSE}])`,
    message: 'Text for people goes through `tr`. See src/core/words.ts.'
  }
];

export default typescript.config(
  { ignores: ['lib', 'prebuilt'] },
  js.configs.recommended,
  {
    files: ['src/**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      'no-restricted-syntax': ['error', ...WORDING],
      // Names in a capture are the user's text, and must never be parsed as markup.
      'no-restricted-properties': [
        'error',
        { property: 'innerHTML' },
        { property: 'outerHTML' },
        { property: 'insertAdjacentHTML' }
      ]
    }
  }
);
