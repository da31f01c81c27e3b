//! The modules of a file, as written. What is not supported is refused by name, and never skipped.

use indexmap::IndexMap;
use soundwood_envs::{SourceError, Span};

use crate::machine::Logic;
use crate::parser::{Parser, SUM};
use crate::syntax::{Expression, Form, Node, Read};
use crate::token::{Class, Token};

pub type Modules<'a> = IndexMap<&'a str, Module<'a>>;

#[derive(Default)]
pub struct Module<'a> {
    pub parameters: Vec<Token<'a>>,
    pub parts: Vec<Part<'a>>,
    /// How many words and signs it has.
    pub size: usize,
}

pub enum Part<'a> {
    /// With the section's keyword.
    Variable(&'a str, Token<'a>, Type<'a>),
    Definition(Node, Expression),
    /// With `init`, `next` or nothing.
    Assignment(&'a str, Node, Expression),
    /// With the section's keyword.
    Constraint(&'a str, Expression),
    Specification(Specification<'a>),
    Constant(Token<'a>),
    /// Another module's parts.
    Isa(Token<'a>),
}

pub enum Type<'a> {
    Boolean,
    /// Each value is a name or an integer.
    Enumeration(Vec<Form>),
    Range([Expression; 2]),
    Array([Expression; 2], Box<Self>),
    Instance(Token<'a>, Vec<Expression>),
}

pub struct Specification<'a> {
    pub name: Option<&'a str>,
    pub span: Span,
    /// Or else the feature that it has, and that is not supported.
    pub formula: Result<(Logic, Expression), String>,
}

/// The most dimensions of an array.
const MAX_DIMENSIONS: usize = 16;

pub fn modules<'a>(parser: &mut Parser<'a>) -> Read<Modules<'a>> {
    let mut modules = Modules::new();
    while modules.is_empty() || parser.peek().class != Class::End {
        let start = parser.taken();
        parser.expect("MODULE")?;
        let name = parser.name()?;
        let mut module = Module {
            parameters: bracketed(parser, Parser::name)?,
            ..Module::default()
        };
        while !(parser.peek().class == Class::End || parser.peek().is("MODULE")) {
            section(parser, &mut module.parts)?;
        }
        module.size = parser.taken() - start;
        if modules.insert(name.text, module).is_some() {
            let message = format!("there is an earlier module `{}`", name.text);
            return Err(SourceError::new(&name.span, message));
        }
    }
    Ok(modules)
}

/// `(a, b)`, `()` or nothing.
fn bracketed<'a, T>(
    parser: &mut Parser<'a>,
    item: impl Fn(&mut Parser<'a>) -> Read<T>,
) -> Read<Vec<T>> {
    let mut items = Vec::new();
    if parser.accept("(") && !parser.accept(")") {
        while items.is_empty() || parser.accept(",") {
            items.push(item(parser)?);
        }
        parser.expect(")")?;
    }
    Ok(items)
}

fn section<'a>(parser: &mut Parser<'a>, parts: &mut Vec<Part<'a>>) -> Read<()> {
    if !parser.peek().ends_section() {
        return Err(parser.expected("an operator, or a section such as `VAR`"));
    }
    let section = parser.take();
    match section.text {
        "VAR" | "IVAR" | "FROZENVAR" | "DEFINE" | "ASSIGN" => {
            while !parser.peek().ends_section() {
                parts.push(statement(section.text, parser)?);
                parser.expect(";")?;
            }
        }
        "INIT" | "TRANS" | "INVAR" | "FAIRNESS" | "JUSTICE" => {
            parts.push(Part::Constraint(section.text, parser.expression(0)?));
        }
        "LTLSPEC" | "INVARSPEC" | "SPEC" | "CTLSPEC" | "PSLSPEC" | "COMPUTE" => {
            parts.push(Part::Specification(specification(&section, parser)?));
        }
        "ISA" => parts.push(Part::Isa(parser.name()?)),
        "CONSTANTS" => {
            parts.push(Part::Constant(parser.name()?));
            while parser.accept(",") {
                parts.push(Part::Constant(parser.name()?));
            }
        }
        other => return Err(parser.unsupported(&section.span, &format!("`{other}`"))),
    }
    parser.accept(";");
    Ok(())
}

fn specification<'a>(section: &Token, parser: &mut Parser<'a>) -> Read<Specification<'a>> {
    let mut name = parser.label(section);
    if parser.accept("NAME") {
        name = Some(parser.name()?.text);
        parser.expect(":=")?;
    }
    let start = parser.peek().span.clone();
    let mut read = |logic| {
        parser.is_ctl = logic == Logic::Ctl;
        let formula = parser.expression(0)?;
        if formula.iter().any(|node| node.form == Form::Primed) {
            return Err(parser.unsupported(&start, "`next` in a specification"));
        }
        match parser.peek().is(";") || parser.peek().ends_section() {
            true => Ok((logic, formula)),
            false => Err(parser.expected("an operator, or a section such as `VAR`")),
        }
    };
    let formula = match section.text {
        "LTLSPEC" => read(Logic::Ltl),
        "INVARSPEC" => read(Logic::Invariant),
        "SPEC" | "CTLSPEC" => read(Logic::Ctl),
        "PSLSPEC" => Err(parser.unsupported(&start, "PSL (`PSLSPEC`)")),
        _ => Err(parser.unsupported(&start, "a bound on the length of paths (`COMPUTE`)")),
    };
    parser.is_ctl = false;
    let formula = match (formula, parser.lacks.take()) {
        (Err(_), Some(feature)) => {
            parser.skip_section();
            Err(feature)
        }
        (formula, _) => Ok(formula?),
    };
    Ok(Specification {
        name,
        span: parser.since(start.start),
        formula,
    })
}

fn statement<'a>(section: &'a str, parser: &mut Parser<'a>) -> Read<Part<'a>> {
    if section.ends_with("VAR") {
        let name = parser.name()?;
        parser.expect(":")?;
        return Ok(Part::Variable(section, name, read_type(parser, 0)?));
    }
    let when =
        (["init", "next"].into_iter()).find(|when| section == "ASSIGN" && parser.accept(when));
    when.map(|_| parser.expect("(")).transpose()?;
    let start = parser.peek().span.start;
    let target = Node {
        form: parser.path()?,
        span: parser.since(start),
        size: 1,
        bracketed: false,
    };
    when.map(|_| parser.expect(")")).transpose()?;
    parser.expect(":=")?;
    let value = parser.expression(0)?;
    Ok(match section {
        "ASSIGN" => Part::Assignment(when.unwrap_or(""), target, value),
        _ => Part::Definition(target, value),
    })
}

fn read_type<'a>(parser: &mut Parser<'a>, dimensions: usize) -> Read<Type<'a>> {
    let first = parser.peek().clone();
    let range = |parser: &mut Parser| {
        let low = parser.expression(SUM)?;
        parser.expect("..")?;
        Ok([low, parser.expression(SUM)?])
    };
    if parser.accept("boolean") {
        return Ok(Type::Boolean);
    }
    if parser.accept("{") {
        let mut values = Vec::new();
        while values.is_empty() || parser.accept(",") {
            values.push(match parser.peek().class {
                Class::Number | Class::Sign => match &parser.expression(SUM)?[..] {
                    [
                        Node {
                            form: form @ Form::Integer(_),
                            ..
                        },
                    ] => form.clone(),
                    other => {
                        return Err(SourceError::new(
                            &other[other.len() - 1].span,
                            "expected a plain integer",
                        ));
                    }
                },
                _ => Form::Name(parser.name()?.text.to_owned()),
            });
        }
        return parser.expect("}").map(|()| Type::Enumeration(values));
    }
    let refused = match first.text {
        _ if first.class != Class::Word => None,
        "process" => Some("an asynchronous `process`".to_owned()),
        "word" | "signed" | "unsigned" => Some("the type `word`".to_owned()),
        "integer" | "real" => Some(format!("the type `{}`", first.text)),
        "array" if dimensions == MAX_DIMENSIONS => {
            Some(format!("an array of more than {MAX_DIMENSIONS} dimensions"))
        }
        _ => None,
    };
    if let Some(feature) = refused {
        return Err(parser.unsupported(&first.span, &feature));
    }
    if parser.accept("array") {
        let bounds = range(parser)?;
        parser.expect("of")?;
        return Ok(Type::Array(
            bounds,
            read_type(parser, dimensions + 1)?.into(),
        ));
    }
    match first.class == Class::Word && (parser.after().is("(") || parser.after().is(";")) {
        true => Ok(Type::Instance(
            parser.name()?,
            bracketed(parser, |parser| parser.expression(0))?,
        )),
        false => range(parser).map(Type::Range),
    }
}
