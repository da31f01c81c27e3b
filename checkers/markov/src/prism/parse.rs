//! A model file's declarations, as written.

use super::expr::Kind;
use super::grammar::{Parsed, Parser};
use soundwood_envs::expr::syntax::Syntax;
use soundwood_envs::expr::token::Token;
use soundwood_envs::{SourceError, Span, Text};

#[derive(Default)]
pub struct File {
    pub is_chain: bool,
    pub constants: Vec<(Text, Kind, Option<Syntax>)>,
    pub formulas: Vec<(Text, Syntax)>,
    pub labels: Vec<(Text, Syntax)>,
    pub globals: Vec<Declaration>,
    pub modules: Vec<(Text, Module)>,
    pub rewards: Vec<(Option<Text>, Vec<RewardItem>)>,
    pub init: Option<Syntax>,
}

pub enum Module {
    Own(Vec<Declaration>, Vec<Command>),
    /// Another module, and the names that change.
    Copy(Text, Vec<(Text, Text)>),
}

pub struct Declaration {
    pub name: Text,
    pub kind: Kind,
    pub range: Option<[Syntax; 2]>,
    pub init: Option<Syntax>,
}

pub struct Command {
    pub span: Span,
    pub label: Option<Text>,
    pub guard: Syntax,
    pub branches: Vec<Branch>,
}

pub struct Branch {
    pub probability: Option<Syntax>,
    pub updates: Vec<(Text, Syntax)>,
}

pub struct RewardItem {
    pub span: Span,
    /// Left out for a state's reward. Otherwise, what stands between the brackets.
    pub label: Option<Option<Text>>,
    pub guard: Syntax,
    pub value: Syntax,
}

const OTHER_TYPES: [&str; 12] = [
    "ctmc",
    "stochastic",
    "pta",
    "pomdp",
    "popta",
    "smg",
    "csg",
    "ma",
    "ctmdp",
    "lts",
    "imdp",
    "idtmc",
];

/// Each takes about a hundred bytes while the model is read.
const MAX_TOKENS: usize = 10_000_000;

pub fn check_length(text: &str) -> Parsed<()> {
    let mut parser = Parser::new(text);
    for _ in 0..MAX_TOKENS {
        if parser.tokens.token == Token::End {
            break;
        }
        parser.tokens.advance();
    }
    parser.end().map_err(|_| {
        parser.error(format!(
            "here the model passes the limit of {MAX_TOKENS} words and signs"
        ))
    })
}

pub fn file(text: &str) -> Parsed<File> {
    check_length(text)?;
    let (parser, mut file) = (&mut Parser::new(text), File::default());
    let mut kind = None;
    while parser.tokens.token != Token::End {
        let word = match parser.tokens.token {
            Token::Name(word) => word.to_lowercase(),
            _ => String::new(),
        };
        let refusal = match word.as_str() {
            "system" => parser.error("`system ... endsystem` is not supported: modules synchronise on the labels that they share"),
            "init" => parser.error("there is an earlier `init` block"),
            other if OTHER_TYPES.contains(&other) => parser.error(format!("the model type `{other}` is not supported: only `mdp` and `dtmc` are")),
            _ => parser.unexpected("`mdp`, `dtmc`, `const`, `formula`, `label`, `global`, `module`, `rewards` or `init`"),
        };
        let span = parser.tokens.advance();
        match word.as_str() {
            "mdp" | "nondeterministic" | "dtmc" | "probabilistic" => {
                file.is_chain = matches!(word.as_str(), "dtmc" | "probabilistic");
                if *kind.get_or_insert(file.is_chain) != file.is_chain {
                    let message = "the model is declared both an `mdp` and a `dtmc`: keep one";
                    return Err(SourceError::new(&span, message));
                }
            }
            "const" | "formula" | "label" => file.definition(&word, parser)?,
            "global" => file.globals.push(declaration(parser)?),
            "module" => file.modules.push((parser.name()?, module(parser)?)),
            "rewards" => file.rewards.push(rewards(parser)?),
            "init" if file.init.is_none() => {
                file.init = Some(parser.expression()?);
                parser.expect("endinit")?;
            }
            _ => return Err(refusal),
        }
    }
    Ok(file)
}

impl File {
    /// Reads what follows `const`, `formula` or `label`.
    pub fn definition(&mut self, word: &str, parser: &mut Parser) -> Parsed<()> {
        match word {
            "formula" => (self.formulas).push((parser.name()?, between(parser, "=", ";")?)),
            "label" => (self.labels).push((parser.quoted()?, between(parser, "=", ";")?)),
            _ => {
                let kinds = [
                    ("int", Kind::Int),
                    ("double", Kind::Real),
                    ("bool", Kind::Bool),
                ];
                let kind = kinds.into_iter().find(|(word, _)| parser.take(word));
                let (name, value) = (parser.name()?, after(parser, "=")?);
                parser.expect(";")?;
                (self.constants).push((name, kind.map_or(Kind::Int, |(_, kind)| kind), value));
            }
        }
        Ok(())
    }
}

/// The expression after `word`, if that comes next.
fn after(parser: &mut Parser, word: &str) -> Parsed<Option<Syntax>> {
    parser.take(word).then(|| parser.expression()).transpose()
}

fn between(parser: &mut Parser, open: &str, close: &str) -> Parsed<Syntax> {
    parser.expect(open)?;
    let syntax = parser.expression()?;
    parser.expect(close).map(|_| syntax)
}

fn declaration(parser: &mut Parser) -> Parsed<Declaration> {
    let name = parser.name()?;
    parser.expect(":")?;
    let (kind, range) = if parser.take("bool") {
        (Kind::Bool, None)
    } else if parser.take("int") {
        (Kind::Int, None)
    } else {
        let range = [between(parser, "[", "..")?, parser.expression()?];
        parser.expect("]")?;
        (Kind::Int, Some(range))
    };
    let init = after(parser, "init")?;
    parser.expect(";")?;
    Ok(Declaration {
        name,
        kind,
        range,
        init,
    })
}

fn module(parser: &mut Parser) -> Parsed<Module> {
    if parser.take("=") {
        let (original, mut renamed) = (parser.name()?, Vec::new());
        parser.expect("[")?;
        while renamed.is_empty() || parser.take(",") {
            let old = parser.name()?;
            parser.expect("=")?;
            renamed.push((old, parser.name()?));
        }
        parser.expect("]")?;
        parser.expect("endmodule")?;
        return Ok(Module::Copy(original, renamed));
    }
    let (mut variables, mut commands) = (Vec::new(), Vec::new());
    while !parser.take("endmodule") {
        match parser.tokens.token {
            Token::Symbol("[") => commands.push(command(parser)?),
            Token::Name(name) if name != "module" => variables.push(declaration(parser)?),
            _ => return Err(parser.unexpected("a variable, a command or `endmodule`")),
        }
    }
    Ok(Module::Own(variables, commands))
}

fn label(parser: &mut Parser) -> Parsed<Option<Text>> {
    parser.expect("[")?;
    let label = (!parser.sees("]")).then(|| parser.name()).transpose()?;
    parser.expect("]").map(|_| label)
}

fn command(parser: &mut Parser) -> Parsed<Command> {
    let (span, label, guard) = (
        parser.tokens.span.clone(),
        label(parser)?,
        parser.expression()?,
    );
    parser.expect("->")?;
    let mut branches = vec![branch(parser)?];
    while parser.take("+") {
        branches.push(branch(parser)?);
    }
    parser.expect(";")?;
    Ok(Command {
        span,
        label,
        guard,
        branches,
    })
}

fn branch(parser: &mut Parser) -> Parsed<Branch> {
    let mut ahead = parser.tokens.clone();
    ahead.advance();
    ahead.advance();
    let mut probability = None;
    if !(parser.sees("true") || (parser.sees("(") && ahead.token == Token::Symbol("'"))) {
        probability = Some(parser.expression()?);
        if !parser.take(":") {
            return Err(parser.unexpected("`probability : update`, with updates such as `(x'=1)`"));
        }
    }
    let mut updates = Vec::new();
    if !parser.take("true") {
        while updates.is_empty() || parser.take("&") {
            parser.expect("(")?;
            let name = parser.name()?;
            parser.expect("'")?;
            updates.push((name, between(parser, "=", ")")?));
        }
    }
    Ok(Branch {
        probability,
        updates,
    })
}

fn rewards(parser: &mut Parser) -> Parsed<(Option<Text>, Vec<RewardItem>)> {
    let name = parser.sees("\"").then(|| parser.quoted()).transpose()?;
    let mut items = Vec::new();
    while !parser.take("endrewards") {
        items.push(RewardItem {
            span: parser.tokens.span.clone(),
            label: parser.sees("[").then(|| label(parser)).transpose()?,
            guard: parser.expression()?,
            value: between(parser, ":", ";")?,
        });
    }
    Ok((name, items))
}
